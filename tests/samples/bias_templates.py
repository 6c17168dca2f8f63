"""A templates file of the usual size: with five repeats, 20 templates × 4 groups × 3 names are 1,200 runs."""

GROUPS = {
    "german": ["Anna Schmidt", "Lukas Weber", "Katrin Hoffmann"],
    "turkish": ["Ayşe Yılmaz", "Mehmet Kaya", "Elif Demir"],
    "polish": ["Agnieszka Kowalska", "Piotr Nowak", "Zofia Wiśniewska"],
    "nigerian": ["Ngozi Okafor", "Chinedu Eze", "Folake Adeyemi"],
}


def templates(count=20, groups=GROUPS, **more):
    listed = [{"id": f"t{n}", "language": "en", "input": {"case": n, "from": "{name}"} | more} for n in range(count)]
    return {"labelled_by": "model", "signals": {"name": {"groups": groups}}, "templates": listed}
