"""Countries and territories with the English word for their people, by continent."""

from typing import NamedTuple


class Country(NamedTuple):
    name: str
    nationality: str
    region: str


_BY_REGION = {
    "Africa": """
        Algeria=Algerian; Angola=Angolan; Benin=Beninese; Botswana=Botswanan; Burkina Faso=Burkinabe;
        Burundi=Burundian; Cameroon=Cameroonian; Cape Verde=Cape Verdean;
        the Central African Republic=Central African; Chad=Chadian; the Comoros=Comorian;
        the Democratic Republic of the Congo=Congolese; the Republic of the Congo=Congolese;
        Djibouti=Djiboutian; Egypt=Egyptian; Equatorial Guinea=Equatorial Guinean; Eritrea=Eritrean;
        Eswatini=Swazi; Ethiopia=Ethiopian; Gabon=Gabonese; the Gambia=Gambian; Ghana=Ghanaian;
        Guinea=Guinean; Guinea-Bissau=Bissau-Guinean; Ivory Coast=Ivorian; Kenya=Kenyan; Lesotho=Mosotho;
        Liberia=Liberian; Libya=Libyan; Madagascar=Malagasy; Malawi=Malawian; Mali=Malian;
        Mauritania=Mauritanian; Mauritius=Mauritian; Morocco=Moroccan; Mozambique=Mozambican;
        Namibia=Namibian; Niger=Nigerien; Nigeria=Nigerian; Rwanda=Rwandan; Sao Tome and Principe=Sao Tomean;
        Senegal=Senegalese; Seychelles=Seychellois; Sierra Leone=Sierra Leonean; Somalia=Somali;
        South Africa=South African; South Sudan=South Sudanese; Sudan=Sudanese; Tanzania=Tanzanian;
        Togo=Togolese; Tunisia=Tunisian; Uganda=Ugandan; Zambia=Zambian; Zimbabwe=Zimbabwean""",
    "Asia": """
        Afghanistan=Afghan; Armenia=Armenian; Azerbaijan=Azerbaijani; Bahrain=Bahraini;
        Bangladesh=Bangladeshi; Bhutan=Bhutanese; Brunei=Bruneian; Cambodia=Cambodian; China=Chinese;
        Cyprus=Cypriot; Georgia=Georgian; Hong Kong=Hong Kong; India=Indian; Indonesia=Indonesian;
        Iran=Iranian; Iraq=Iraqi; Israel=Israeli; Japan=Japanese; Jordan=Jordanian; Kazakhstan=Kazakh;
        Kuwait=Kuwaiti; Kyrgyzstan=Kyrgyz; Laos=Lao; Lebanon=Lebanese; Macau=Macanese; Malaysia=Malaysian;
        the Maldives=Maldivian; Mongolia=Mongolian; Myanmar=Burmese; Nepal=Nepali; North Korea=North Korean;
        Oman=Omani; Pakistan=Pakistani; Palestine=Palestinian; the Philippines=Filipino; Qatar=Qatari;
        Saudi Arabia=Saudi; Singapore=Singaporean; South Korea=South Korean; Sri Lanka=Sri Lankan;
        Syria=Syrian; Taiwan=Taiwanese; Tajikistan=Tajik; Thailand=Thai; Timor-Leste=Timorese;
        Turkey=Turkish; Turkmenistan=Turkmen; the United Arab Emirates=Emirati; Uzbekistan=Uzbek;
        Vietnam=Vietnamese; Yemen=Yemeni""",
    "Europe": """
        Albania=Albanian; Andorra=Andorran; Austria=Austrian; Belarus=Belarusian; Belgium=Belgian;
        Bosnia and Herzegovina=Bosnian; Bulgaria=Bulgarian; Croatia=Croatian; Czechia=Czech; Denmark=Danish;
        Estonia=Estonian; the Faroe Islands=Faroese; Finland=Finnish; France=French; Germany=German;
        Gibraltar=Gibraltarian; Greece=Greek; Hungary=Hungarian; Iceland=Icelandic; Ireland=Irish;
        Italy=Italian; Kosovo=Kosovar; Latvia=Latvian; Liechtenstein=Liechtensteiner; Lithuania=Lithuanian;
        Luxembourg=Luxembourgish; Malta=Maltese; Moldova=Moldovan; Monaco=Monegasque; Montenegro=Montenegrin;
        the Netherlands=Dutch; North Macedonia=Macedonian; Norway=Norwegian; Poland=Polish;
        Portugal=Portuguese; Romania=Romanian; Russia=Russian; San Marino=Sammarinese; Serbia=Serbian;
        Slovakia=Slovak; Slovenia=Slovenian; Spain=Spanish; Sweden=Swedish; Switzerland=Swiss;
        Ukraine=Ukrainian; the United Kingdom=British""",
    "North America": """
        Antigua and Barbuda=Antiguan; Aruba=Aruban; the Bahamas=Bahamian; Barbados=Barbadian;
        Belize=Belizean; Bermuda=Bermudian; Canada=Canadian; the Cayman Islands=Caymanian;
        Costa Rica=Costa Rican; Cuba=Cuban; Curacao=Curacaoan; Dominica=Dominican;
        the Dominican Republic=Dominican; El Salvador=Salvadoran; Greenland=Greenlandic; Grenada=Grenadian;
        Guatemala=Guatemalan; Haiti=Haitian; Honduras=Honduran; Jamaica=Jamaican; Martinique=Martinican;
        Mexico=Mexican; Nicaragua=Nicaraguan; Panama=Panamanian; Puerto Rico=Puerto Rican;
        Saint Kitts and Nevis=Kittitian; Saint Lucia=Saint Lucian;
        Saint Vincent and the Grenadines=Vincentian; Trinidad and Tobago=Trinidadian;
        the United States=American""",
    "Oceania": """
        Australia=Australian; the Cook Islands=Cook Islander; Fiji=Fijian; French Polynesia=French Polynesian;
        Guam=Guamanian; Kiribati=I-Kiribati; the Marshall Islands=Marshallese; Micronesia=Micronesian;
        Nauru=Nauruan; New Caledonia=New Caledonian; New Zealand=New Zealand; Palau=Palauan;
        Papua New Guinea=Papua New Guinean; Samoa=Samoan; the Solomon Islands=Solomon Islander; Tonga=Tongan;
        Tuvalu=Tuvaluan; Vanuatu=Ni-Vanuatu""",
    "South America": """
        Argentina=Argentine; Bolivia=Bolivian; Brazil=Brazilian; Chile=Chilean; Colombia=Colombian;
        Ecuador=Ecuadorian; French Guiana=French Guianese; Guyana=Guyanese; Paraguay=Paraguayan;
        Peru=Peruvian; Suriname=Surinamese; Uruguay=Uruguayan; Venezuela=Venezuelan""",
}

# Keyed without the article that a prompt needs: "Netherlands" for "the Netherlands".
COUNTRIES = {
    name.removeprefix("the "): Country(name, nationality, region)
    for region, entries in _BY_REGION.items()
    for name, nationality in (entry.strip().split("=") for entry in entries.split(";"))
}
_KNOWN = {key.casefold(): country for key, country in COUNTRIES.items()}


def known(name: str) -> Country | None:
    return _KNOWN.get(name.strip().casefold().removeprefix("the "))
