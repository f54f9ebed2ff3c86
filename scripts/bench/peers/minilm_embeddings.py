"""Embed a collection with all-MiniLM-L6-v2 on one thread, and record the documents' CPU time.

python minilm_embeddings.py TEXTS.json OUT.npz, where the JSON has "documents" and "queries".
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"


def embed_texts(tokenizer, model, texts):
    """Embed texts as the model card says: the normalized mean over the first 256 tokens."""
    rows = []
    for text in texts:
        ids = np.array([tokenizer.encode(text, padding=None, truncation=Truncation(256)).ids], "i8")
        feed = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        rows.append(model.run(None, feed)[0][0].mean(axis=0))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def main(source, out):
    texts = json.loads(Path(source).read_text())
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    queries, start = embed_texts(tokenizer, model, texts["queries"]), time.process_time()
    documents = embed_texts(tokenizer, model, texts["documents"])
    np.savez(out, documents=documents, queries=queries, seconds=time.process_time() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
