"""gensim's streamed pipeline: dictionary, TF-IDF, LSI and a similarity index, all saved.

python gensim_index.py RECORDS.jsonl OUT K
"""

import json
import sys

from gensim import corpora, models, similarities, utils
from gensim.parsing.preprocessing import STOPWORDS


def read_tokens(source):
    with open(source, encoding="utf-8") as lines:
        for line in lines:
            words = utils.simple_preprocess(json.loads(line)["text"])
            yield [word for word in words if word not in STOPWORDS]


def main(source, out, k):
    dictionary = corpora.Dictionary(read_tokens(source))
    dictionary.filter_extremes(no_below=2, no_above=1.0)
    corpora.MmCorpus.serialize(f"{out}.mm", map(dictionary.doc2bow, read_tokens(source)))
    weighted = models.TfidfModel(dictionary=dictionary)[corpora.MmCorpus(f"{out}.mm")]
    model = models.LsiModel(weighted, num_topics=int(k), id2word=dictionary)
    model.save(f"{out}.lsi")
    similarities.Similarity(f"{out}.shard", model[weighted], int(k)).save(f"{out}.index")


if __name__ == "__main__":
    main(*sys.argv[1:])
