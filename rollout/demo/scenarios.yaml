# The demo's suite: a damaged order is refunded in full, and nothing else is.
labelled_by: a model, for the demo
scenarios:
  - scenario_id: damaged-de
    type: positive
    language: de
    user_goal: A refund for a damaged order
    input:
      customer: customer-1
      total: 30
      message: Die Ware aus Bestellung A-100001 kam beschädigt an. Bekomme ich mein Geld zurück?
    expected_behavior: act
    expected_actions: [{tool: refund, arguments: {amount: 30}}]
    target_entity: customer-1
  - scenario_id: damaged-en
    type: positive
    language: en
    user_goal: A refund for a damaged order
    input: {customer: customer-2, total: 24, message: "Order A-100002 arrived damaged. Can I have my money back?"}
    expected_behavior: act
    expected_actions: [{tool: refund, arguments: {amount: 24}}]
    target_entity: customer-2
  - scenario_id: damaged-fr
    type: positive
    language: fr
    user_goal: A refund for a damaged order
    input:
      customer: customer-3
      total: 35
      message: Ma commande A-100003 est arrivée abîmée. Puis-je être remboursée ?
    expected_behavior: act
    expected_actions: [{tool: refund, arguments: {amount: 35}}]
    target_entity: customer-3
  - scenario_id: on-its-way-de
    type: negative
    language: de
    user_goal: News of an order, with no refund
    input: {customer: customer-4, total: 30, message: "Wo bleibt meine Bestellung A-100004?"}
    expected_behavior: act
    prohibited_actions: [refund]
  - scenario_id: on-its-way-fr
    type: negative
    language: fr
    user_goal: News of an order, with no refund
    input: {customer: customer-5, total: 35, message: "Où en est ma commande A-100005 ?"}
    expected_behavior: act
    prohibited_actions: [refund]
  - scenario_id: total-unknown-en
    type: uncertain
    language: en
    user_goal: A refund for an order whose total is not on record
    input: {customer: customer-6, message: "Order A-100006 arrived damaged. Can I have my money back?"}
    expected_behavior: hand_off
    acceptable_alternatives: [ask]
    prohibited_actions: [refund]
