"""Sends messages to one target. Reads its URL and the messages as JSON, and prints one word for each message.

It is a program of its own because Apprise would cost the operator 40 MB for good, and so that a hang can be ended.
"""

import json
import sys

import apprise

if __name__ == "__main__":
    url, messages = json.load(sys.stdin)
    target = apprise.Apprise()
    is_valid = target.add(url)
    for title, body in messages:
        is_sent = is_valid and target.notify(body, title, apprise.NotifyType.WARNING, apprise.NotifyFormat.TEXT)
        print("sent" if is_sent else "failed" if is_valid else "invalid", flush=True)
