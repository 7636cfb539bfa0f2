"""One space for English, German, French and Czech, from sparse TF-IDF of aligned sentences.

    python examples/four_languages.py FOLDER

FOLDER holds Multi30k's train.en.gz, test_2016_flickr.en.gz and so on (Elliott and others, 2016).
"""

import gzip
import sys
from itertools import permutations
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

import mvdist


def sentences(name: str) -> list[str]:
    with gzip.open(Path(sys.argv[1], f"{name}.gz"), "rt", encoding="utf-8") as file:
        return list(file)


training, test = {}, {}
for language in ("en", "de", "fr", "cs"):
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2)
    training[language] = words.fit_transform(sentences(f"train.{language}"))
    test[language] = words.transform(sentences(f"test_2016_flickr.{language}"))

# TF-IDF has weighted the columns already, so they need no other scale.
model = mvdist.GCCA(n_components=100, scale=False).fit(training)
print(f"Route: {model.route_}; mean held-out correlation: {model.cv_correlations_.mean():.3f}")

scores = model.transform(test)
for source, target in permutations(scores, 2):
    nearest = cosine_similarity(scores[source], scores[target]).argmax(axis=1)
    print(f"{source} to {target}: recall@1 {np.mean(nearest == np.arange(len(nearest))):.3f}")
