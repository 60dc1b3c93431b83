version: 1
include: [pack:pci]

sources:
  shop:
    url: shop
    tables:
      customers:
        person: id
        columns:
          id: public
          name: name
          email: email
          card: card
          born: birth_date
          city: city
          country: {tag: public, values: [DE, FR, NO]}
      orders:
        person: customer_id
        columns: {id: public, customer_id: public, placed: public, total: public}

tags:
  name: {default: redact}
  email: {default: token}
  birth_date: {default: {truncate: year}}
  city: {default: token}

models:
  assistant: {api: openai, url: "MODEL_URL"}
# The demo downloads nothing, so names are found only because they are customers'.
detection: {ner: none}

roles:
  support:
    reads: [shop.*]
    sees: {email: email, card: {keep_last: 4}, city: {keep_first: 1}}
    rows: {shop.customers: "country = :country"}
  analyst:
    reads: [shop.*]
  researcher:
    statistics: {of: [shop.*], budget: research}
    sees: {city: clear}
  helpdesk:
    reads: [shop.customers]
    sees: {name: clear}
    models: [assistant]

budgets:
  research: {epsilon: 3, delta: 1e-6, queries: 25}

users:
  ana: {roles: [support], attributes: {country: DE}}
  ben: {roles: [analyst]}
  cleo: {roles: [researcher]}
  app: {roles: [helpdesk]}
