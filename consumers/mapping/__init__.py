"""From a team's own events to records, by the contract's `inputs`. Start at `mapper.Mapper`.

`rows` and `cells` let the same mapping read a table. `oversights` refuses an event of which the mapping would lose
something that matters, and `debezium` reads the change events of a database.
"""
