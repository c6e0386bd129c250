"""SmolLM2-135M-Instruct as a GGUF file: a real model that is small enough for a test, and too small to code."""

import json
import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Its own template has no place for tools.
TEMPLATE = """\
{%- if tools or messages[0].role == 'system' %}{{- '<|im_start|>system\\n' }}
{%- if messages[0].role == 'system' %}{{- messages[0].content + '\\n\\n' }}{%- endif %}
{%- if tools %}{{- 'You can call these functions:\\n<tools>' }}
{%- for t in tools %}{{- '\\n' }}{{- t | tojson }}{%- endfor %}
{{- '\\n</tools>\\nTo call one, reply with:\\n<tool_call>\\n{"name": NAME, "arguments": ARGS}\\n</tool_call>' }}
{%- endif %}{{- '<|im_end|>\\n' }}{%- endif %}
{%- for m in messages %}
{%- if m.role == 'tool' %}{{- '<|im_start|>user\\n<tool_response>\\n' }}
{{- m.content + '\\n</tool_response><|im_end|>\\n' }}
{%- elif not (loop.first and m.role == 'system') %}{{- '<|im_start|>' + m.role + '\\n' + (m.content or '') }}
{%- for c in m.tool_calls or [] %}{%- if m.content or not loop.first %}{{- '\\n' }}{%- endif %}
{{- '<tool_call>\\n{"name": "' + c.function.name + '", "arguments": ' }}
{{- c.function.arguments | tojson }}{{- '}\\n</tool_call>' }}
{%- endfor %}{{- '<|im_end|>\\n' }}
{%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{- '<|im_start|>assistant\\n' }}{%- endif %}
"""


def ensure(folder):
    """Return the model's file, downloading and converting it the first time. Raise with the reason on failure."""
    path = Path(folder, "smol.gguf")
    if not path.exists():
        subprocess.run(
            [sys.executable, "-P", __file__, folder], check=True, capture_output=True, text=True, timeout=200
        )
    return path


def convert(source, target):
    import gguf
    import numpy

    config, tokenizer = (json.loads((source / f"{name}.json").read_text("utf-8")) for name in ("config", "tokenizer"))
    heads, shared, layers = (config[f"num_{name}"] for name in ("attention_heads", "key_value_heads", "hidden_layers"))
    vocabulary, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer, q8 = gguf.GGUFWriter(target, "llama"), gguf.GGMLQuantizationType.Q8_0
    for name, value in {
        "block_count": layers,
        "head_count": heads,
        "head_count_kv": shared,
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "rope_freq_base": config["rope_theta"],
        "rope_dimension_count": config["hidden_size"] // heads,
        "layer_norm_rms_eps": config["rms_norm_eps"],
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "smollm",
        "token_list": sorted(vocabulary, key=vocabulary.get),
        "token_types": [3 if id in special else 1 for id in range(len(vocabulary))],
        "token_merges": [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]],
        "bos_token_id": config["bos_token_id"],
        "eos_token_id": config["eos_token_id"],
        "add_bos_token": False,
        "chat_template": TEMPLATE,
    }.items():
        getattr(writer, f"add_{name}")(value)
    raw = numpy.memmap(source / "model.safetensors", mode="r")
    start = 8 + int(raw[:8].view("<u8")[0])
    index, names = json.loads(bytes(raw[8:start])), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for key in sorted(index.keys() - {"__metadata__"}):
        low, high = (start + offset for offset in index[key]["data_offsets"])
        tensor = (numpy.asarray(raw[low:high]).view("<u2").astype("<u4") << 16).view("<f4").reshape(index[key]["shape"])
        if groups := {"q_proj": heads, "k_proj": shared}.get(key.split(".")[-2]):  # the rotary layouts differ
            tensor = tensor.reshape(groups, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        name = names.get_name(key, try_suffixes=(".weight",))
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            writer.add_tensor(name, gguf.quants.quantize(tensor, q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    from huggingface_hub import hf_hub_download

    folder = Path(sys.argv[1])
    for name in ("config.json", "tokenizer.json", "model.safetensors"):  # by name, as a mirror may list no folders
        hf_hub_download(REPOSITORY, name, local_dir=folder / "source")
    convert(folder / "source", folder / f"draft-{os.getpid()}")
    os.replace(folder / f"draft-{os.getpid()}", folder / "smol.gguf")
