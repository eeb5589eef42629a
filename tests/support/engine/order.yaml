apiVersion: v1
kind: ConfigMap
metadata: {name: app-props}
data:
  application.properties: |
    currency=EUR
    quarkus.rest-client.stock_yaml.url=${kubernetes:services.v1/stock?port=web}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: specs}
data:
  stock.yaml: |
    openapi: 3.0.3
    info: {title: Stock, version: "1"}
    paths:
      /items/{item}:
        get:
          operationId: find
          parameters:
            - {name: item, in: path, required: true, schema: {type: string}}
          responses:
            "200":
              description: Where it is.
              content:
                application/json:
                  schema: {type: object, properties: {path: {type: string}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: subflows}
data:
  ship.sw.yaml: |
    id: ship
    version: "1"
    specVersion: "0.8"
    start: Ship
    states:
      - {name: Ship, type: inject, data: {carrier: bicycle}, end: true}
---
apiVersion: sonataflow.org/v1alpha08
kind: SonataFlow
metadata:
  name: app
  annotations: {sonataflow.org/profile: dev}
spec:
  podTemplate:
    container: {image: "sonataflow-devmode:10.1.0"}
  resources:
    configMaps:
      - {configMap: {name: specs}, workflowPath: specs/shop}
      - {configMap: {name: subflows}, workflowPath: subflows}
  flow:
    functions:
      - {name: find, operation: "specs/shop/stock.yaml#find"}
      - {name: price, type: expression, operation: '{total: ("5 " + $SECRET.currency)}'}
      - {name: note, type: custom, operation: sysout}
    events:
      - {name: paid, source: "", type: paid}
      - {name: greeted, source: shop, type: greeted, kind: produced}
    states:
      - name: Choose
        type: switch
        dataConditions:
          - {condition: '${ .item != null }', transition: Order}
          - {condition: '${ .invoice != null }', transition: Await payment}
          - {condition: '${ .later != null }', transition: Wait}
          - {condition: '${ .greeting != null }', transition: Greet}
        defaultCondition: Decline
      - {name: Wait, type: sleep, duration: PT1S, transition: Send}
      - name: Greet
        type: inject
        data: {answer: greeted}
        end:
          produceEvents: [{eventRef: greeted, data: '${ {greeting} }'}]
      - name: Decline
        type: inject
        data: {answer: nothing was ordered}
        end: true
      - name: Order
        type: operation
        actions:
          - functionRef: {refName: find, arguments: {item: '${ .item }'}}
          - functionRef: price
          - subFlowRef: ship
        end: true
      - name: Await payment
        type: callback
        action:
          functionRef: {refName: note, arguments: {message: '${ "waiting for " + .invoice }'}}
        eventRef: paid
        transition: Send
      - name: Send
        type: operation
        actions:
          - functionRef: {refName: find, arguments: {item: '${ .invoice + "-" + .payer }'}}
        end: true
