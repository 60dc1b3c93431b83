version: 1
sources:
  shop:
    url: env:SHOP_URL
    tables:
      customers:
        person: id
        columns: {id: public, name: name, email: email, country: public}
tags:
  name: {default: redact}
  email: {default: token}
roles:
  support: {reads: [shop.*], rows: {shop.customers: "country = :country"}}
  researcher: {statistics: {of: [shop.*], budget: research}}
budgets:
  research: {epsilon: 3, queries: 100}
users:
  ana: {roles: [support], attributes: {country: DE}}
  ben: {roles: [researcher]}
