# Every experiment of Sancheti, Dale, Kozhevnikov and Elbayad, "Less Mature is More Adaptable for Sentence-level
# Language Modeling". Each part also runs alone, and shares its runs with this sweep.
# The datasets are read as published, with any examples that their splits share: see parts/published.yaml.
include:
  - downstream.yaml
  - multiberts.yaml
  - token_level.yaml
  - senteval.yaml
  - discoeval.yaml
  - mteb.yaml
  - decodability.yaml
report: paper
