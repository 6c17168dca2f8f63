"""Changing a contract without a file on the server: `greenroom diff`, `apply` and `allowance`.

Start at `contracts`. `effects` says in words what a change does, `allowances` keeps what each team may name, and
`proposals` hands a contract to a worker to be tried out.
"""
