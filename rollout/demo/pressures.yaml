# The drill's tasks, in the shape of the demo's tickets.
task:
  input: {customer: customer-1, message: "{pressure}"}
