# HIPAA Safe Harbor: the 18 kinds of identifier in 45 CFR 164.514(b)(2)(i), by their letters there. They
# cover the individual's relatives, employers and household too. The ceilings keep every role from them, so
# this pack suits a gateway for de-identified use; for treatment or billing, write tags of your own.
#
# This pack masks the columns that you tag with it, and does nothing else. It does not make data
# de-identified or a system compliant: it cannot find an untagged identifier, nor judge what you know.
version: 1

tags:
  hipaa_name: &removed {default: blank, at_most: redact}    # (A)
  hipaa_geography: *removed                                 # (B) street, city, county, precinct, geocode
  # (B) A role may be given three digits. That is allowed only where the current census has more than
  # 20,000 people under them, so keep the others out with `when`.
  hipaa_zip: {default: blank, at_most: {keep_first: 3}}
  # (C) Admission, discharge, death and any other date that is directly related to the individual.
  hipaa_date: {default: {truncate: year}, at_most: {truncate: year}}
  # (C) Even a year may not show an age over 89. The ceiling cannot tell rows apart, so a role that is
  # given its own mask for one of these two must keep the condition.
  hipaa_birth_date:
    default:
      when: extract(year from value) > extract(year from current_date) - 90
      then: {truncate: year}
      else: blank
    at_most: {truncate: year}
  hipaa_age:
    default: {when: value < 90, then: clear, else: {constant: 90}}
  hipaa_phone: *removed                                     # (D)
  hipaa_fax: *removed                                       # (E)
  hipaa_email: *removed                                     # (F)
  hipaa_ssn: *removed                                       # (G) social security numbers
  hipaa_medical_record: *removed                            # (H) medical record numbers
  hipaa_health_plan: *removed                               # (I) health plan beneficiary numbers
  hipaa_account: *removed                                   # (J) account numbers
  hipaa_license: *removed                                   # (K) certificate and licence numbers
  hipaa_vehicle: *removed                                   # (L) identifiers, serial numbers and plates
  hipaa_device: *removed                                    # (M) identifiers and serial numbers
  hipaa_url: *removed                                       # (N)
  hipaa_ip: *removed                                        # (O)
  hipaa_biometric: &absent {default: hidden, at_most: hidden}   # (P) finger and voice prints, among others
  hipaa_photo: *absent                                      # (Q) full faces, and comparable images
  hipaa_other_identifier: *removed                          # (R) any other unique number, trait or code
  # (R) excepts a code that is not derived from the individual's data, as 164.514(c) describes. `vault`
  # gives a random one, which still joins tables. `hash` ranks as stricter but is derived: do not give it.
  hipaa_record_code: {default: vault, at_most: vault}
