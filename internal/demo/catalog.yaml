openapi: 3.1.0
info: {title: The events of a sample shop platform, version: "1"}
webhooks:
  order.created:
    post:
      description: A customer placed an order.
      x-fires-when: The checkout is completed, before any payment.
      requestBody: {$ref: "#/components/requestBodies/Order"}
  order.paid:
    post:
      description: An order was paid in full.
      x-fires-when: The payment provider confirms the charge.
      x-priority: high
      x-versions:
        "2026-03-01":
          schema: {type: object, required: [id, total], properties: {id: {type: string}, total: {type: string, description: "A decimal, such as 49.90."}}}
          examples: [{id: ord_1042, total: "49.90"}]
        "2026-11-01":
          schema:
            type: object
            required: [id, amount, currency]
            properties: {id: {type: string}, amount: {type: integer, description: In the currency's smallest unit.}, currency: {type: string}}
          examples: [{id: ord_1042, amount: 4990, currency: EUR}]
  order.shipped:
    post:
      description: An order left the warehouse.
      x-fires-when: The carrier scans the parcel.
      requestBody: {$ref: "#/components/requestBodies/Order"}
  order.refunded:
    post:
      description: An order was refunded, in whole or in part.
      requestBody: {$ref: "#/components/requestBodies/Order"}
  order.completed:
    post:
      description: An order was closed. Use order.shipped instead.
      deprecated: true
      requestBody: {$ref: "#/components/requestBodies/Order"}
  inventory.low:
    post:
      description: A product is about to run out.
      x-priority: low
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [sku, left], properties: {sku: {type: string}, left: {type: integer}}}
            example: {sku: MUG-BLUE, left: 3}
  subscription.renewed:
    post:
      description: A subscription began a new period.
      x-status: announced
components:
  requestBodies:
    Order:
      content:
        application/json:
          schema:
            type: object
            required: [id, amount, currency, items]
            properties:
              id: {type: string}
              amount: {type: integer, description: In the currency's smallest unit.}
              currency: {type: string}
              items:
                type: array
                items: {type: object, properties: {sku: {type: string}, quantity: {type: integer}}}
          example: {id: ord_1042, amount: 4990, currency: EUR, items: [{sku: MUG-BLUE, quantity: 2}]}
