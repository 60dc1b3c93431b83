# Payment cards: the account data that PCI DSS 4.0 names. A role may see at most the last four digits of a
# card number, and nothing of the data that authenticates a payment.
#
# This pack masks the columns that you tag with it, and does nothing else. It does not make a system
# compliant: storage, networks, keys and the rest of the standard are outside it.
version: 1

tags:
  # Cardholder data
  card: {default: token, at_most: {keep_last: 4}}           # the primary account number
  pci_cardholder_name: {default: redact}
  pci_expiry: {default: blank}
  pci_service_code: {default: blank}

  # Sensitive authentication data, which a merchant may not keep once a payment is authorised
  card_security_code: {default: hidden, at_most: hidden}
  card_pin: {default: hidden, at_most: hidden}              # PINs and PIN blocks
  card_track: {default: hidden, at_most: hidden}            # the magnetic stripe, or its like on a chip
