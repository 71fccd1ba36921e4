"""Charts that only a page shows. Those that the report shares are in detox_core.present."""
