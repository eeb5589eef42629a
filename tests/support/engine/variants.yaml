# Flows, and what the engine does with each. `make test-engine` checks that against the engine.
#
# `of` is one of upstream's samples, or the flow `parcel` below. `set` edits it: a path and its value, or null to remove.
# The engine `refuses` to load it, `fails` when an instance is started, `runs` it, or only `loads` it, if
# no request can start it. `unnoticed` says why `trimtab validate` misses what the engine does not take.
parcel:
  start: Weigh
  functions:
    - {name: weigh, type: expression, operation: '{weight: 2}'}
    - {name: note, type: custom, operation: sysout}
  events:
    - {name: scanned, source: "", type: scanned}
  errors:
    - {name: lost, code: "404"}
  retries:
    - {name: again, maxAttempts: 2, delay: PT1S}
  states:
    - name: Weigh
      type: operation
      actions: [{functionRef: weigh}]
      onErrors: [{errorRef: lost, end: true}]
      compensatedBy: Refund
      transition: Label
    - name: Label
      type: foreach
      inputCollection: '${ [1, 2] }'
      iterationParam: box
      outputCollection: '${ .labels }'
      actions: [{functionRef: weigh}]
      transition: Load
    - name: Load
      type: parallel
      branches:
        - {name: left, actions: [{functionRef: weigh}]}
        - {name: right, actions: [{functionRef: weigh}]}
      transition: Wait
    - {name: Wait, type: sleep, duration: PT1S, end: true}
    - {name: Refund, type: inject, data: {refunded: true}, usedForCompensation: true}

variants:
  - {name: as it is, of: parcel, engine: runs}
  - {name: as it is, of: dev-greeting, engine: runs}
  - {name: as it is, of: dev-callback-timeouts, engine: runs}
  - {name: as it is, of: dev-events-http, engine: loads}
  - {name: as it is, of: dev-nested-workflowpath, engine: runs}
  - {name: as it is, of: dev-with-resource-configmap, engine: runs}
  - {name: as it is, of: gitops-persistence, engine: runs}
  - {name: as it is, of: implicit-gitops-image, engine: runs}
  - {name: as it is, of: preview-greeting, engine: runs}
  - {name: as it is, of: preview-sink-sources, engine: refuses}
  - {name: as it is, of: rhdh-gitops-greeting, engine: refuses}

  - {name: unknown start, of: dev-greeting, engine: refuses, set: {start: Nowhere}}
  - {name: unknown next state, of: dev-greeting, engine: refuses, set: {states.1.transition: Nowhere}}
  - {name: unknown state in a condition, of: dev-greeting, engine: refuses, set: {states.0.dataConditions.0.transition: Nowhere}}
  - {name: no way out, of: dev-greeting, engine: refuses, set: {states.3.end: null}}
  - {name: transition and end, of: dev-greeting, engine: refuses, set: {states.1.end: true}}
  - {name: condition without a way out, of: dev-greeting, engine: refuses, set: {states.0.dataConditions.0.transition: null}}
  - {name: condition with transition and end, of: dev-greeting, engine: runs, set: {states.0.dataConditions.0.end: true}}
  - {name: condition without its test, of: dev-greeting, engine: refuses, set: {states.0.dataConditions.0.condition: null}}
  - {name: no default condition, of: dev-greeting, engine: runs, set: {states.0.defaultCondition: null}}
  - {name: no conditions, of: dev-greeting, engine: refuses, set: {states.0.dataConditions: null, states.1.transition: GreetInSpanish}}
  - {name: unreachable state, of: dev-greeting, engine: refuses, set: {states.0.dataConditions.1: null}}
  - {name: two states of one name, of: dev-greeting, engine: refuses, set: {states.4: {name: GreetInSpanish, type: inject, data: {a: 1}, end: true}}}
  - {name: two functions of one name, of: dev-greeting, engine: refuses, set: {functions.1: {name: greetFunction, type: custom, operation: sysout}}}
  - {name: state that leads to itself, of: dev-greeting, engine: runs, set: {states.2.transition: GreetInSpanish}}
  - {name: condition that leads to its own state, of: dev-greeting, engine: refuses, set: {states.0.dataConditions.2: {condition: '${ .again == 1 }', transition: ChooseOnLanguage}}}
  - {name: loop with no end, of: dev-greeting, engine: runs, set: {states.2.transition: Again, states.4: {name: Again, type: inject, data: {a: 1}, transition: GreetInSpanish}}}
  - {name: inject without data, of: dev-greeting, engine: refuses, set: {states.1.data: null}}
  - {name: unknown function, of: dev-greeting, engine: refuses, set: {states.3.actions.0.functionRef.refName: greet}}
  - {name: action that calls nothing, of: dev-greeting, engine: refuses, set: {states.3.actions.0.functionRef: null}}
  - {name: operation without actions, of: dev-greeting, engine: runs, set: {states.3.actions: null}}
  - {name: unknown retry, of: dev-greeting, engine: runs, set: {states.3.actions.0.retryRef: again}}
  - {name: unknown subflow, of: dev-greeting, engine: refuses, set: {states.3.actions.0: {subFlowRef: nowhere}}}
  - {name: unknown custom operation, of: dev-greeting, engine: runs, set: {functions.0.operation: printer}}
  - {name: OpenAPI function without an operation, of: dev-greeting, engine: refuses, set: {functions.0: {name: greetFunction, operation: specs/shop/stock.yaml}}}
  - {name: missing OpenAPI file, of: dev-greeting, engine: refuses, set: {functions.0: {name: greetFunction, operation: "specs/none.yaml#find"}}}
  - {name: unknown OpenAPI operation, of: dev-greeting, engine: fails, set: {functions.0: {name: greetFunction, operation: "specs/shop/stock.yaml#lose"}}}
  - {name: GraphQL function, of: dev-greeting, engine: runs, set: {functions.0: {name: greetFunction, type: graphql, operation: "http://stock/graphql#query#a"}}}
  - {name: unclosed bracket in a condition, of: dev-greeting, engine: runs, set: {states.0.dataConditions.0.condition: '${ (.language == "English" }'}}
  - {name: unknown jq function in a condition, of: dev-greeting, engine: runs, set: {states.0.dataConditions.0.condition: '${ .language | lenght > 0 }'}}
  - {name: unknown field, of: dev-greeting, engine: refuses, set: {states.1.colour: red}}
  - {name: actions as a map, of: dev-greeting, engine: refuses, set: {states.3.actions: {functionRef: greetFunction}}}
  - {name: sysout without arguments, of: dev-greeting, engine: refuses, set: {states.3.actions.0.functionRef.arguments: null}}
  - {name: unknown action mode, of: dev-greeting, engine: refuses, set: {states.3.actionMode: serial}}
  - {name: delay state, of: dev-greeting, engine: refuses, set: {states.1: {name: GreetInEnglish, type: delay, timeDelay: PT1S, transition: GreetPerson}}}

  - {name: unknown callback event, of: dev-callback-timeouts, engine: refuses, set: {states.1.eventRef: nothing}}
  - {name: callback without an event, of: dev-callback-timeouts, engine: refuses, set: {states.1.eventRef: null}}
  - {name: callback without an action, of: dev-callback-timeouts, engine: runs, set: {states.1.action: null}}
  - {name: callback on a produced event, of: dev-callback-timeouts, engine: runs, set: {events.0.kind: produced}}
  - {name: bad event timeout, of: dev-callback-timeouts, engine: refuses, set: {states.1.timeouts.eventTimeout: 30s}}
  - {name: bad state timeout, of: dev-callback-timeouts, engine: runs, set: {states.1.timeouts.stateExecTimeout: 30s}}
  - {name: bad workflow timeout, of: dev-callback-timeouts, engine: fails, set: {timeouts: {workflowExecTimeout: {duration: 30s}}}}
  - {name: two events of one name, of: dev-callback-timeouts, engine: runs, set: {events.1: {name: callbackEvent, source: "", type: other}}}
  - {name: event without a source, of: dev-callback-timeouts, engine: runs, set: {events.0.source: null}}
  - {name: unknown produced event, of: dev-callback-timeouts, engine: refuses, set: {states.5.end: {produceEvents: [{eventRef: nothing}]}}}
  - {name: event state without events, of: dev-events-http, engine: refuses, set: {states.1.onEvents: null}}
  - {name: no event to wait for, of: dev-events-http, engine: refuses, set: {states.1.onEvents.0.eventRefs: null}}
  - {name: unknown event to wait for, of: dev-events-http, engine: refuses, set: {states.1.onEvents.0.eventRefs: [nothing]}}

  - {name: unknown error, of: parcel, engine: refuses, set: {states.0.onErrors.0.errorRef: stolen}}
  - {name: handler without an error, of: parcel, engine: runs, set: {states.0.onErrors.0.errorRef: null}}
  - {name: handler without a way out, of: parcel, engine: refuses, set: {states.0.onErrors.0.end: null}}
  - {name: error without a code, of: parcel, engine: refuses, set: {errors.0.code: null}}
  - {name: bad delay of a retry, of: parcel, engine: runs, set: {retries.0.delay: 1s, states.0.actions.0.retryRef: again}}
  - {name: unknown compensation, of: parcel, engine: refuses, set: {states.0.compensatedBy: Nowhere, states.4: null}}
  - {name: unmarked compensation, of: parcel, engine: refuses, set: {states.4.usedForCompensation: null, states.4.end: true}}
  - {name: unused compensation, of: parcel, engine: runs, set: {states.0.compensatedBy: null}}
  - {name: transition into compensation, of: parcel, engine: refuses, set: {states.3.end: null, states.3.transition: Refund}}
  - {name: foreach without a collection, of: parcel, engine: refuses, set: {states.1.inputCollection: null}}
  - {name: foreach without a parameter, of: parcel, engine: refuses, set: {states.1.iterationParam: null}}
  - {name: parallel without branches, of: parcel, engine: refuses, set: {states.2.branches: null}}
  - {name: atLeast without a number, of: parcel, engine: refuses, set: {states.2.completionType: atLeast}}
  - {name: sleep without a duration, of: parcel, engine: refuses, set: {states.3.duration: null}}
  - {name: bad duration, of: parcel, engine: runs, set: {states.3.duration: 1s}}
  - {name: duration in months, of: parcel, engine: refuses, set: {states.3.duration: P1M}}
  - {name: bad sleep before an action, of: parcel, engine: runs, set: {states.0.actions.0.sleep: {before: 1s}}}
  - {name: action with two calls, of: parcel, engine: runs, set: {states.0.actions.0.subFlowRef: ship}}
  - {name: unclosed brace in a function, of: parcel, engine: refuses, set: {functions.0.operation: '{weight: 2'}}
  - {name: switch on data and events, of: parcel, engine: refuses, set: {states.3: {name: Wait, type: switch, dataConditions: [{condition: '${ true }', end: true}], eventConditions: [{eventRef: scanned, end: true}], defaultCondition: {end: true}}}}
  - {name: switch on events without a timeout, of: parcel, engine: refuses, set: {states.3: {name: Wait, type: switch, eventConditions: [{eventRef: scanned, end: true}], defaultCondition: {end: true}}}}
  - {name: switch on events without a default, of: parcel, engine: refuses, set: {states.3: {name: Wait, type: switch, eventConditions: [{eventRef: scanned, end: true}]}}}
  - {name: unknown field of the flow, of: parcel, engine: refuses, set: {colour: red}}
  - {name: unknown field of a function, of: parcel, engine: refuses, set: {functions.0.colour: red}}
  - {name: unknown field of an action, of: parcel, engine: refuses, set: {states.0.actions.0.colour: red}}
  - {name: unknown field of a call, of: parcel, engine: runs, set: {states.0.actions.0.functionRef: {refName: weigh, colour: red}}}
  - {name: unused function with a missing file, of: parcel, engine: refuses, set: {functions.2: {name: idle, operation: "specs/none.yaml#find"}}}
  - {name: without its input schema, of: rhdh-gitops-greeting, engine: runs, set: {dataInputSchema: null}}
  - {name: one branch, of: parcel, engine: refuses, set: {states.2.branches.1: null}}
  - {name: at least one branch, of: parcel, engine: refuses, unnoticed: the flow is sound, set: {states.2.completionType: atLeast, states.2.numCompleted: 1}}
  - {name: duration in words, of: parcel, engine: refuses, set: {states.3.duration: soon}}
  - {name: unlimited time, of: parcel, engine: fails, set: {timeouts: {workflowExecTimeout: {duration: unlimited}}}}
  - {name: timeout in its short form, of: parcel, engine: runs, set: {timeouts: {workflowExecTimeout: PT1H}}}
  - {name: two errors of one name, of: parcel, engine: runs, set: {errors.1: {name: lost, code: "410"}}}
  - {name: handler with transition and end, of: parcel, engine: runs, set: {states.0.onErrors.0.transition: Wait}}
  - {name: state only for a timeout, of: parcel, engine: refuses, set: {timeouts: {workflowExecTimeout: {duration: PT1H, runBefore: Late}}, states.5: {name: Late, type: inject, data: {a: 1}, end: true}}}
  - {name: unknown jq function in a function, of: parcel, engine: fails, unnoticed: it has no jq parser, set: {functions.0.operation: '{weight: (.a | lenght)}'}}
