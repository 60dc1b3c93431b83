# Payment card data. A role may see at most the last four digits of a card number, and nothing of
# the data that authenticates a payment.
version: 1

tags:
  card: {default: token, at_most: {keep_last: 4}}
  card_security_code: {default: hidden, at_most: hidden}
  card_pin: {default: hidden, at_most: hidden}
  card_track: {default: hidden, at_most: hidden}
