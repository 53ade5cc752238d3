"""The built-in stages, which join the science packages to the sweep engine. Each loads torch only when it runs."""

BUILT_IN = {
    "embed": "sentlm.stages.embed:Embed",
    "sentence_model": "sentlm.stages.sentence_model:SentenceModel",
    "token_model": "sentlm.stages.token_model:TokenModel",
    "probe": "sentlm.stages.probe:Probe",
    "mteb": "sentlm.stages.mteb:Mteb",
    "decoder": "sentlm.stages.decoder:Decoder",
    "simcse": "sentlm.stages.simcse:SimCSE",
    "discourse_encoder": "sentlm.stages.discourse_encoder:DiscourseEncoder",
}
UPSTREAM_ONLY = {
    "corpus_index": "sentlm.stages.corpus_stages:CorpusIndex",
    "corpus_sample": "sentlm.stages.corpus_stages:CorpusSample",
}
"""Stages that the planner derives, and that no experiment names."""
