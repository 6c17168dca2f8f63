"""Which stage each segment stands on, and what moves it. Start at `controller.take_step`."""
