"""GPT-2 in plain NumPy: generate text, then fine-tune it on one sentence.

    pip install ".[examples]" && python examples/gpt2.py

The weights are distilbert/distilgpt2, by Hugging Face (Apache 2.0), about 350 MB.
"""

import numpy as np

import anfir

MODEL, HEADS = "distilbert/distilgpt2", 12


def layer_norm(x, layer):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(np.mean(centred**2, -1, keepdims=True) + 1e-5) * layer[0] + layer[1]


def linear(x, layer):
    return x @ layer[0] + layer[1]


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608028654 * (x + 0.044715 * x**3)))


def attention(x, block, heads):
    q, k, v = linear(x, block["attn.c_attn"]).reshape(len(x), 3, heads, -1).transpose(1, 2, 0, 3)
    scores = q @ k.transpose(0, 2, 1) / q.shape[-1] ** 0.5
    scores = np.where(np.tri(len(x), dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    mixed = weights / weights.sum(-1, keepdims=True) @ v
    return linear(mixed.transpose(1, 0, 2).reshape(x.shape), block["attn.c_proj"])


def logits(model, tokens, heads=HEADS):
    x = model["tokens"][tokens] + model["positions"][: len(tokens)]
    for block in model["blocks"]:
        x = x + attention(layer_norm(x, block["ln_1"]), block, heads)
        hidden = gelu(linear(layer_norm(x, block["ln_2"]), block["mlp.c_fc"]))
        x = x + linear(hidden, block["mlp.c_proj"])
    return layer_norm(x, model["ln_f"]) @ model["tokens"].T


def loss(model, tokens, heads=HEADS):
    scores = logits(model, tokens[:-1], heads)
    scores = scores - scores.max(-1, keepdims=True)
    chosen = scores[np.arange(len(scores)), tokens[1:]]
    return np.mean(np.log(np.exp(scores).sum(-1)) - chosen)


def generate(model, tokens, count, heads=HEADS):
    for _ in range(count):
        tokens = np.append(tokens, np.argmax(logits(model, tokens, heads)[-1]))
    return tokens


def descend(weights, gradient, rate):
    """One step of gradient descent, in place, on a tree of arrays."""
    if isinstance(weights, np.ndarray):
        weights -= rate * gradient
        return
    for key in weights if isinstance(weights, dict) else range(len(weights)):
        descend(weights[key], gradient[key], rate)


def arrange(arrays):
    """The model, from its arrays by their published names."""

    def layer(name):
        return arrays[f"{name}.weight"], arrays[f"{name}.bias"]

    parts = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")
    depth = sum(name.endswith("ln_1.bias") for name in arrays)
    return {
        "tokens": arrays["wte.weight"],
        "positions": arrays["wpe.weight"],
        "blocks": [{part: layer(f"h.{k}.{part}") for part in parts} for k in range(depth)],
        "ln_f": layer("ln_f"),
    }


def download():
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    model = arrange({name.removeprefix("transformer."): x for name, x in stored.items()})
    return model, Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))


def main():
    model, tokenizer = download()
    prompt = np.array(tokenizer.encode("A compiler is a program that").ids)
    text = np.array(tokenizer.encode("A compiler is a program that finds your gradients.").ids)
    complete, step = anfir.compile(generate), anfir.value_and_grad(loss)
    print(tokenizer.decode(complete(model, prompt, 12).tolist()))
    for _ in range(6):
        value, gradient = step(model, text)
        descend(model, gradient, 1e-3)
        print(f"loss {value:.3f}")
    print(tokenizer.decode(complete(model, prompt, 5).tolist()))


if __name__ == "__main__":
    main()
