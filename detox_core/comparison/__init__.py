"""Try many corrections on one study, and recommend one without looking at the test split."""
