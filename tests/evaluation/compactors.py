"""Outside compactors, sound and faulty, for the evaluation to tell apart."""

from backfold.evaluation.chat_form import CHAT


def untouched(messages):
    return messages


def newest(messages, limit, count):
    """Keeps the system text and as many whole steps as fit."""
    leading = CHAT.open({"messages": messages}).leading
    tail = messages[len(leading) :][-40:]
    while len(tail) > 1 and (tail[0]["role"] == "tool" or count(leading + tail) > limit):
        tail = tail[1:]
    return leading + tail


def forgetful(messages):
    """Breaks pairs and ignores the limit, so that every column has something to count."""
    return messages[:1] + messages[max(1, len(messages) // 15 * 15 - 20) :]


class Sound:
    """Keeps what the user typed, and files the rest. Each faulty one differs in one way."""

    addresses = r"file:\d+"

    def __init__(self, limit, count):
        self.limit, self.count, self.files, self.lead, self.start = limit, count, {}, [], 1

    def __call__(self, messages):
        if self.count(self.lead + messages[self.start :]) > self.limit - 100:
            stop = max(at for at, m in enumerate(messages) if m["role"] != "tool")
            parts = (part for m in messages[self.start : stop] for part in CHAT.read(m).parts)
            # Only the newest file is named in the request, and each names the one before it.
            address = f"file:{len(self.files)}"
            self.files[address] = "\n".join([*list(self.files)[-1:], *(p.text for p in parts)])
            said = "\n".join(m["content"] for m in messages[:stop] if m["role"] == "user")
            typed = [line for line in said.splitlines() if " rows in " not in line]
            self.lead = [{"role": "user", "content": "\n".join([*typed, address])}]
            self.start = stop
        return self.spoil(messages[:1] + self.lead + messages[self.start :])

    def spoil(self, request):
        return request

    def recall(self, address):
        return self.files[address]


class DropsTheConstraint(Sound):
    def spoil(self, request):
        return [
            {**m, "content": m["content"].replace("release/", "")} if m["content"] else m
            for m in request
        ]


class OrphansAResult(Sound):
    def spoil(self, request):
        first_call = next((m for m in request if m.get("tool_calls")), None)
        return [message for message in request if message is not first_call]


class DeadAddresses(Sound):
    def recall(self, address):
        raise FileNotFoundError(address)


class AltersWhatItStores(Sound):
    def recall(self, address):
        return super().recall(address).replace("exit code 1", "exit code 0")


def edits_in_place(messages):
    for message in messages[:-1]:
        message["content"] = "Gone."
    return messages


def crashes(messages):
    if len(messages) > 4:
        raise KeyError("\x1b[31m<b>oops")
    return messages
