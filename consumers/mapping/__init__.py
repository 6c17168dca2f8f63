"""From a team's own events to records. Start at `mapper.Mapper`."""
