"""The peers, run from their own packages, each as a compactor that `backfold compare` can name."""

PEERS = {
    "LangChain": "peers.langchain_family:LangChain",
    "LangChain, tuned": "peers.langchain_family:TunedLangChain",
    "Deep Agents": "peers.langchain_family:DeepAgents",
    "OpenHands": "peers.openhands_sdk:OpenHands",
    "CliffCompaction": "peers.cliff:Cliff",
    "Batched masking": "peers.masking:BatchedMasking",
}
