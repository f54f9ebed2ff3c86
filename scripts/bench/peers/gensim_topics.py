"""Fit 20 LSI topics with gensim: gensim_topics.py MATRIX.npz TOPICS.npy"""

import sys

import numpy as np
from gensim.matutils import Sparse2Corpus
from gensim.models import LsiModel
from scipy import sparse

matrix = sparse.load_npz(sys.argv[1])
vocabulary = {column: str(column) for column in range(matrix.shape[1])}
model = LsiModel(Sparse2Corpus(matrix.T), 20, vocabulary, random_seed=0)
np.save(sys.argv[2], model.get_topics())
