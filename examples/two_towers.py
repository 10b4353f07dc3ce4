"""A two-tower model on MovieLens, from its two files to a served score for a user, a film and a history.

    python examples/two_towers.py ratings.csv movies.csv [folder]

Only the history is made outside the config. It holds the films that a user liked strictly before a rating,
so no row sees its own film, nor one of the same second. And `eval` is the last fifth in time, so nothing is
fitted on its future. A request brings no title and no genres: the exported model has the films' table.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd

from sparsefx.components import FeatureEncoder, keras_inputs, load_dataset
from sparsefx.pipeline import evaluate, export_model, predict, run
from sparsefx.schemas import load_specs

LENGTH, UNITS, EPOCHS = 30, 32, 2
FEATURES = {
    "userId": {"kind": "category", "min_frequency": 30},
    "history": {
        "kind": "sequence",
        "separator": " ",
        "max_length": LENGTH,
        "truncate": "start",
        "min_frequency": 5,
    },
    "movieId": {"kind": "category", "ids_of": "history"},
    "title": {"kind": "sequence", "max_length": 12, "min_frequency": 20},
    "genres": {"kind": "category", "separator": "|"},
    "usual_rating": {"kind": "target", "column": "movieId", "smooth": 10},
    "rating": {"kind": "dense", "scale": "z_score"},
}


def with_histories(ratings: pd.DataFrame) -> pd.DataFrame:
    ratings, histories = ratings.sort_values(["userId", "timestamp"]), []
    for _, rated in ratings.groupby("userId"):
        liked = rated[rated["rating"] >= 4]
        films = liked["movieId"].astype(str).tolist()
        ends = np.searchsorted(liked["timestamp"], rated["timestamp"], side="left")
        histories += [" ".join(films[max(end - LENGTH, 0) : end]) for end in ends]
    return ratings.assign(history=histories)


def config_of(ratings: Path, movies: Path, eval_from: int) -> dict:
    return {
        "input": ratings,
        "join": [{"table": movies, "on": "movieId"}],
        "split_at": {"column": "timestamp", "eval": eval_from},
        "features": FEATURES,
        "label": "rating",
    }


def build(specs) -> keras.Model:
    inputs, features = keras_inputs(specs), specs.features
    # A film has one vector, whether it is rated or stands in a history.
    films = keras.layers.Embedding(features["movieId"].ids, UNITS)
    is_film = keras.ops.cast(keras.ops.expand_dims(inputs["history"] > 0, -1), "float32")
    taste = keras.ops.sum(films(inputs["history"]) * is_film, 1) / keras.ops.sqrt(
        keras.ops.sum(is_film, 1) + 1
    )

    def tower(vector, *names):
        encoder = FeatureEncoder({name: features[name] for name in names}, UNITS)
        both = keras.ops.concatenate([vector, encoder({name: inputs[name] for name in names})], 1)
        return keras.layers.Dense(UNITS)(both), keras.layers.Dense(1, kernel_initializer="zeros")(both)

    user, leniency = tower(taste, "userId")
    film, appeal = tower(films(inputs["movieId"]), "title", "genres", "usual_rating")
    return keras.Model(inputs, keras.layers.Dot(1)([user, film]) / UNITS**0.5 + leniency + appeal)


def main(ratings: Path, movies: Path, folder: Path = Path("two-towers")):
    rows = with_histories(pd.read_csv(ratings))
    folder.mkdir(exist_ok=True)
    rows.to_csv(folder / "rows.csv", index=False)
    out = run(
        config_of(folder / "rows.csv", movies, int(rows["timestamp"].quantile(0.8))), folder / "features"
    ).out

    model, batches = build(load_specs(out)), load_dataset(out, batch_size=256, shuffle=True)
    rate = keras.optimizers.schedules.CosineDecay(0.003, EPOCHS * len(batches))
    # Three in four of the later ratings are by new users, so a model must not learn its users by heart.
    model.compile(keras.optimizers.AdamW(rate, weight_decay=10.0), "mse")
    model.fit(batches, epochs=EPOCHS, shuffle=False, verbose=0)
    export_model(model, folder / "model", features=out)

    print(found := evaluate(folder / "model", out))
    request = {"userId": 1, "movieId": 260, "history": "1196 1210 2571"}
    print(f"{request}: {predict(folder / 'model', [request])['score'][0]:.2f} stars")
    print(f"`sparsefx serve {folder / 'model'}` gives the same for that row under `instances`.")
    return found


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
