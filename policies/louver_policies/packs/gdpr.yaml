# The GDPR, Regulation (EU) 2016/679: the identifiers of Article 4(1), the special categories of Article 9(1)
# and the criminal matters of Article 10. The regulation limits purposes, not views, so there are no
# ceilings: a role with a lawful basis is given more with `sees`.
#
# This pack masks the columns that you tag with it, and does nothing else. It does not make processing
# compliant. Tokens are pseudonyms, and pseudonymised data is still personal data.
version: 1

tags:
  # Article 4(1)
  gdpr_name: {default: redact}
  gdpr_identification_number: {default: token}              # national, tax, customer and account numbers
  gdpr_location: {default: blank}                           # addresses, postcodes and coordinates
  gdpr_online_identifier: {default: token}                  # IP addresses, cookies, devices and logins
  gdpr_contact: {default: token}                            # email addresses and phone numbers
  gdpr_birth_date: {default: {truncate: year}}
  # What is specific to a person's body or mind, or to their economic, cultural or social identity
  gdpr_identity_factor: {default: blank}

  # Article 9(1)
  gdpr_racial_or_ethnic_origin: {default: hidden}
  gdpr_political_opinion: {default: hidden}
  gdpr_religion_or_belief: {default: hidden}
  gdpr_trade_union: {default: hidden}
  gdpr_genetic: {default: hidden}
  gdpr_biometric: {default: hidden}
  gdpr_health: {default: hidden}
  gdpr_sex_life_or_orientation: {default: hidden}

  # Article 10
  gdpr_criminal: {default: hidden}
