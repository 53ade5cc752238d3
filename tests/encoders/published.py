"""Tiny models in the layout in which sentence-transformers models are published, and a hub that serves models."""

import hashlib
import json
from urllib.parse import urlsplit

import torch
from safetensors.torch import save_file

from tests.servers import HubHandler

OLD, NEW = "a" * 40, "b" * 40


def put_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def edit(path, **changes):
    put_json(path, json.loads(path.read_text()) | changes)


def publish(folder, *, pooling="mean_tokens", dense=None, prompts=None, default=None, include_prompt=True):
    """Add a pipeline to a transformer of width 32: a pooling, perhaps a Dense module of this width, and Normalize."""
    modes = {"pooling_mode_mean_tokens": False, f"pooling_mode_{pooling}": True}
    put_json(
        folder / "1_Pooling/config.json", {"word_embedding_dimension": 32, "include_prompt": include_prompt} | modes
    )
    paths = {"Transformer": "", "Pooling": "1_Pooling"}
    if dense:
        paths["Dense"] = "2_Dense"
        settings = {"in_features": 32, "out_features": dense, "activation_function": "torch.nn.modules.activation.Tanh"}
        put_json(folder / "2_Dense/config.json", settings)
        weight = torch.randn(dense, 32, generator=torch.Generator().manual_seed(0)) / 6
        save_file({"linear.weight": weight, "linear.bias": torch.zeros(dense)}, folder / "2_Dense/model.safetensors")
    paths["Normalize"] = f"{len(paths)}_Normalize"
    modules = [
        {"idx": number, "name": str(number), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for number, (kind, path) in enumerate(paths.items())
    ]
    put_json(folder / "modules.json", modules)
    put_json(folder / "sentence_bert_config.json", {"max_seq_length": 40, "do_lower_case": False})
    put_json(folder / "config_sentence_transformers.json", {"prompts": prompts or {}, "default_prompt_name": default})
    return folder


class Hub(HubHandler):
    """The server has `commits` (hash -> folder), `main` and `requests` for the model `owner/tiny`.

    Its `refs` are that model's other branches, and its `code` is the folder of the repository `owner/code`.
    """

    def do_GET(self):
        path = urlsplit(self.path).path
        self.server.requests.append(path)
        _, found, rest = path.partition("/owner/")
        repository, kind, revision, *name = rest.split("/") if found else ("", "", "")
        commit = (self.server.refs | {"main": self.server.main}).get(revision, revision)
        folder = {"tiny": self.server.commits.get(commit), "code": self.server.code}.get(repository)
        if folder is None:
            return self.send_error(404)
        files = {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
        if kind == "resolve":
            body = files["/".join(name)]
        elif kind == "tree":
            listing = [
                {"type": "file", "path": n, "size": len(b), "oid": hashlib.sha1(b).hexdigest()}
                for n, b in files.items()
            ]
            body = json.dumps(listing).encode()
        else:
            siblings = [{"rfilename": n} for n in files]
            body = json.dumps({"id": f"owner/{repository}", "sha": commit, "siblings": siblings}).encode()
        return self.reply(body, commit)
