"""What the speed benchmarks share: their conversations, and the table of targets."""

import json


def repeated(body, times):
    """The session `times` over. Each round's ids and lines differ, or caches would flatter."""
    messages = list(body["messages"])
    for number in range(1, times):
        again = json.loads(json.dumps([m for m in body["messages"] if m["role"] != "system"]))
        for message in again:
            for call in message.get("tool_calls") or ():
                call["id"] += f"-{number}"
            if message["role"] == "tool":
                message["tool_call_id"] += f"-{number}"
            if isinstance(message.get("content"), str):
                lines = message["content"].split("\n")
                message["content"] = "\n".join(f"{x} {number}" if x.strip() else x for x in lines)
        messages += again
    return {**body, "messages": messages}


def against_peers(title, measures):
    """Each measure is its name, our time, the peer, its time, and the ratio to stay within."""
    rows = [[title, "Backfold, ms", "Peer", "Peer, ms", "Ratio", "Target", "Met"]]
    for name, ours, peer, theirs, target in measures:
        ratio = ours / theirs
        figures = [f"{ours:,.2f}", peer, f"{theirs:,.2f}", f"{ratio:.2f}", f"{target:.2f}"]
        rows.append([name, *figures, "yes" if ratio <= target else "NO"])
    return rows
