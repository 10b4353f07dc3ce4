"""Stock TFX: CsvExampleGen → StatisticsGen → SchemaGen → Transform, with its avoidable costs turned off."""

import argparse
import os
from pathlib import Path
from typing import Any

import grpc
from tfx import v1 as tfx


def listen_on_loopback() -> None:
    """Beam's worker processes talk to it without authentication, and it has no option for the address."""
    make_server = grpc.server

    def server(*arguments: Any, **options: Any) -> Any:
        made = make_server(*arguments, **options)
        bind = made.add_insecure_port
        made.add_insecure_port = lambda address: bind(f"127.0.0.1:{address.rpartition(':')[2]}")
        return made

    grpc.server = server


def import_tfx_in_workers(folder: Path) -> None:
    """The tensorflow-data-validation for an old glibc can be imported only after tfx."""
    folder.mkdir(parents=True)
    (folder / "sitecustomize.py").write_text("import tfx\n")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("out")
    parser.add_argument("--terms", type=int, default=30_000)
    parser.add_argument("--vocabulary")
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()

    train = tfx.proto.SplitConfig(splits=[tfx.proto.SplitConfig.Split(name="train", hash_buckets=1)])
    examples = tfx.components.CsvExampleGen(given.data, output_config=tfx.proto.Output(split_config=train))
    statistics = tfx.components.StatisticsGen(examples.outputs["examples"])
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"], infer_feature_shape=True)
    transform = tfx.components.Transform(
        examples.outputs["examples"],
        schema.outputs["schema"],
        preprocessing_fn="benchmarks.peers.stock_module.preprocessing_fn",
        custom_config={"terms": given.terms, "vocabulary": given.vocabulary},
        disable_statistics=True,
        disable_analyzer_cache=True,
    )
    beam_args = [
        # Plain DirectRunner would first try to download Prism.
        "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner",
        f"--direct_running_mode={'multi_processing' if given.workers > 1 else 'in_memory'}",
        f"--direct_num_workers={given.workers}",
        # Without an image, which this runner ignores, each component first builds a package of TFX.
        "--sdk_container_image=unused",
    ]
    metadata = tfx.orchestration.metadata.sqlite_metadata_connection_config(
        os.path.join(given.out, "mlmd.db")
    )
    listen_on_loopback()
    import_tfx_in_workers(Path(given.out, "site"))
    tfx.orchestration.LocalDagRunner().run(
        tfx.dsl.Pipeline(
            "stock",
            given.out,
            metadata_connection_config=metadata,
            components=[examples, statistics, schema, transform],
            beam_pipeline_args=beam_args,
        )
    )


if __name__ == "__main__":
    main()
