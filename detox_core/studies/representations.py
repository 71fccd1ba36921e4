"""The Representations sections for a study's own model, at the usual settings."""

from detox_core.errors import DetoxError
from detox_core.present.report.blocks import Section
from detox_core.result import Result
from detox_core.studies.probes import ProbeSettings, Subject, probe
from detox_core.studies.probes.report import section
from detox_core.studies.topomaps import layer_maps
from detox_core.studies.topomaps.report import maps_section
from detox_core.study import Study


def sections(study: Study, result: Result | None) -> list[Section]:
    """Probes at every layer and maps of the last, before and after `result`."""
    subject, settings = Subject.of(study, result=result), ProbeSettings(seed=study.spec.seed)
    before = probe(subject.before, settings) if result else None
    probed = section(probe(subject, settings), before=before)
    try:
        return [probed, maps_section(layer_maps(subject, settings=settings), subject)]
    except DetoxError as error:
        return [probed, Section("No activation maps", [str(error)])]
