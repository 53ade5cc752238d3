"""SentEval, DiscoEval and MTEB."""
