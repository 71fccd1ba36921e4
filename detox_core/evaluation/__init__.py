"""A predictor on its samples: audits, corrections at a strength, and the choice among them."""
