"""Prints a new certificate, its key and its authority as JSON. Takes a host and the time at which it expires.

It is a program of its own because its libraries would cost the operator 12 MB for good. The authority's key ends with
it, so that nothing else can ever be signed.
"""

import json
import sys
from datetime import datetime

import trustme

if __name__ == "__main__":
    authority = trustme.CA(organization_name="Trimtab")
    made = authority.issue_cert(sys.argv[1], organization_name="Trimtab", not_after=datetime.fromisoformat(sys.argv[2]))
    print(
        json.dumps(
            [pem.bytes().decode() for pem in (made.cert_chain_pems[0], made.private_key_pem, authority.cert_pem)]
        )
    )
