"""A small study as a careful researcher would write it without sentlm: `python by_hand.py STUDY.json`.

Vectors are cached once a representation, and each run is one submitit job with stock transformers.
"""

import itertools
import json
import sys
from pathlib import Path

import submitit


def embed(study, layer, pooling):
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(study["model"]), AutoModel.from_pretrained(study["model"]).eval()
    sentences = sorted({each for split in study["splits"].values() for one in split for each in one}, key=len)
    vectors = {}
    for start in range(0, len(sentences), 32):
        batch = tokenizer(
            sentences[start : start + 32], padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        with torch.inference_mode():
            states = model(**batch, output_hidden_states=True).hidden_states[layer]
        mask = batch["attention_mask"][:, :, None]
        pooled = {
            "mean": (states * mask).sum(1) / mask.sum(1),
            "max": states.masked_fill(mask == 0, -torch.inf).amax(1),
            "cls_before_pooler": states[:, 0],
        }[pooling]
        vectors |= zip(sentences[start : start + 32], pooled.clone(), strict=True)
    splits = {
        name: [torch.stack([vectors[each] for each in one]) for one in split] for name, split in study["splits"].items()
    }
    torch.save(splits, f"{layer}-{pooling}.pt")


def train(study, layer, pooling, lr, seed):
    import torch
    from torch import nn
    from transformers import BertConfig, BertModel, get_linear_schedule_with_warmup

    torch.manual_seed(seed)
    splits, width, size = torch.load(f"{layer}-{pooling}.pt"), study["width"], study["batch_size"]
    shape = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": width // 64}
    bert = BertModel(BertConfig(vocab_size=1, num_hidden_layers=1, **shape), add_pooling_layer=False)
    for table in (bert.embeddings.position_embeddings, bert.embeddings.token_type_embeddings):
        nn.init.zeros_(table.weight).requires_grad_(False)  # without positions, the order of the input tells nothing
    adapter, head = nn.Linear(splits["train"][0].shape[1], width), nn.Linear(width, 1)
    for linear in (adapter, head):
        nn.init.normal_(linear.weight, std=0.02)
        nn.init.zeros_(linear.bias)
    model = nn.ModuleList([adapter, bert, head])
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr)
    steps = study["epochs"] * -(-len(splits["train"]) // size)
    schedule = get_linear_schedule_with_warmup(optimizer, round(0.06 * steps), steps)

    def forward(documents):
        lengths = torch.tensor([len(one) for one in documents])[:, None]
        places = torch.arange(lengths.max())[None]
        padded = nn.utils.rnn.pad_sequence(documents, batch_first=True)
        states = bert(inputs_embeds=adapter(padded), attention_mask=places < lengths).last_hidden_state
        return head(states)[:, :, 0], places, lengths

    def accuracy(documents):
        model.eval()
        with torch.inference_mode():
            outputs, places, lengths = forward(documents)
        ranks = outputs.masked_fill(places >= lengths, torch.inf).argsort(1).argsort(1)
        return 100 * (ranks == places)[places < lengths].float().mean().item()

    best = (-1.0, 0.0)
    for _ in range(study["epochs"]):
        model.train()
        for indices in torch.randperm(len(splits["train"])).split(size):
            outputs, places, lengths = forward([splits["train"][at] for at in indices])
            ((outputs - (places + 1) / lengths)[places < lengths] ** 2).mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        if (dev := accuracy(splits["dev"])) > best[0]:
            best = (dev, accuracy(splits["test"]))
    return {
        "layer": layer,
        "pooling": pooling,
        "lr": lr,
        "seed": seed,
        "dev_accuracy": best[0],
        "test_accuracy": best[1],
    }


def two_at_a_time(function, study, cells):
    """submitit's local executor has no limit of its own."""
    executor = submitit.LocalExecutor("jobs")
    executor.update_parameters(timeout_min=60)
    found = []
    for start in range(0, len(cells), 2):
        jobs = [executor.submit(function, study, *cell) for cell in cells[start : start + 2]]
        found += [job.result() for job in jobs]
    return found


if __name__ == "__main__":
    study = json.loads(Path(sys.argv[1]).read_text())
    two_at_a_time(embed, study, study["views"])
    runs = [
        (*view, lr, seed) for view, lr, seed in itertools.product(study["views"], study["rates"], range(study["seeds"]))
    ]
    Path("scores.json").write_text(json.dumps(two_at_a_time(train, study, runs)))
