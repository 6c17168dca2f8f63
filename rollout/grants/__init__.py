"""Leave to act on one task. Start at `admission.Admissions.decide`, the only way to a grant."""
