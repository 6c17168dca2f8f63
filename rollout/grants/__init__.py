"""Permission to act on one task. Start at `admission.Admissions.decide`, the only way to a grant.

`grants` redeems and ends them, `receipts` settles them, and `budgets` charges them. A veto ends them in `incidents`.
"""
