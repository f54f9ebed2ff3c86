"""What people write by hand with scikit-learn: read, TF-IDF, TruncatedSVD, save.

python sklearn_index.py SOURCE OUT K [MAX_FEATURES]
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize


def read_texts(source):
    if source.is_dir():
        files = sorted(path for path in source.rglob("*") if path.is_file())
        yield from (path.read_text("utf-8", "replace") for path in files)
    else:
        with open(source, encoding="utf-8") as lines:
            yield from (json.loads(line)["text"] for line in lines)


def main(source, out, k, max_features=None):
    vectorizer = TfidfVectorizer(
        stop_words="english",
        sublinear_tf=True,
        min_df=2,
        max_features=max_features and int(max_features),
        dtype=np.float32,
    )
    svd = TruncatedSVD(int(k), random_state=0)
    vectors = normalize(svd.fit_transform(vectorizer.fit_transform(read_texts(Path(source)))))
    with open(out, "wb") as file:
        pickle.dump((vectorizer, svd, vectors), file, protocol=5)


if __name__ == "__main__":
    main(*sys.argv[1:])
