"""`to_gguf.py NAME FILE`: fetch a SmolLM2 or SmolLM3 model and write it as 8-bit GGUF."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the weights' bfloat16)
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file


def describe_model(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_bos_token_id(config["bos_token_id"] or config["eos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def describe_tokenizer(writer, tokenizer, template):
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(vocabulary, key=vocabulary.get)
    kind = gguf.TokenType
    kinds = {t["content"]: kind.CONTROL if t["special"] else kind.USER_DEFINED for t in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if writer.arch == "llama" else "smaug-bpe")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, kind.NORMAL) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def add_weights(writer, config, weights):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for name, stored in weights.items():
        tensor = stored.astype("float32")
        if heads := rotated.get(name.split(".")[-2]):  # llama.cpp interleaves each head's halves.
            halves = tensor.reshape(heads, 2, -1, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        target = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 1:
            writer.add_tensor(target, tensor)
        else:
            writer.add_tensor(target, gguf.quantize(tensor, eight_bits), raw_dtype=eight_bits)


def convert(name, target):
    wanted = ["config.json", "tokenizer*.json", "chat_template.jinja", "model*.safetensors"]
    folder = Path(snapshot_download(name, allow_patterns=wanted))
    config, tokenizer, settings = (
        json.loads((folder / f"{file}.json").read_bytes())
        for file in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(target, config["model_type"])
    describe_model(writer, config)
    template = settings.get("chat_template") or (folder / "chat_template.jinja").read_text()
    describe_tokenizer(writer, tokenizer, template)
    for file in sorted(folder.glob("*.safetensors")):
        add_weights(writer, config, load_file(file))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
