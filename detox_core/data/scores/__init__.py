"""A model's scores or predictions, read from columns."""
