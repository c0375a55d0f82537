"""Chats with SmolLM2. Usage: chat.py FOLDER, which has model.onnx and tokenizer.json.

It needs `tokenizers<1`, as onnxruntime-genai's builder does.
"""

import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import armnn

LONGEST_ANSWER = 256

folder = Path(sys.argv[1])
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
network = armnn.load(folder / "model.onnx", feedback={"present.*": "past_key_values.*"})
session = network.session()


def next_token(tokens: list[int]) -> int:
    """Appends the tokens to the session's cache, and gives the likeliest one to follow."""
    total = session.length + len(tokens)
    feed = {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, total), np.int64),
        "position_ids": np.arange(session.length, total, dtype=np.int64)[None],
    }
    outputs = session.run({spec.name: feed[spec.name] for spec in network.inputs})
    return int(outputs["logits"][0, -1].argmax())


unsent = "<|im_start|>system\nYou are a helpful assistant."
print("> ", end="", flush=True)
for question in sys.stdin:
    turn = f"<|im_end|>\n<|im_start|>user\n{question.strip()}<|im_end|>\n<|im_start|>assistant\n"
    token = next_token(tokenizer.encode(unsent + turn).ids)
    unsent = ""
    text = DecodeStream(skip_special_tokens=True)
    for _ in range(LONGEST_ANSWER):
        if token == tokenizer.token_to_id("<|im_end|>"):
            break
        print(text.step(tokenizer, token) or "", end="", flush=True)
        token = next_token([token])
    print("\n> ", end="", flush=True)
