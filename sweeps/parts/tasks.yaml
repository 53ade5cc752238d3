# The tasks of the probing suites.
vars:
  senteval_tasks:
    [senteval/sentence_length, senteval/word_content, senteval/tree_depth, senteval/top_constituents,
     senteval/bigram_shift, senteval/past_present, senteval/subj_number, senteval/obj_number, senteval/odd_man_out,
     senteval/coordination_inversion]
  discoeval_tasks:
    [discoeval/SP/arxiv, discoeval/SP/rocstory, discoeval/SP/wiki, discoeval/BSO/arxiv, discoeval/BSO/rocstory,
     discoeval/BSO/wiki, discoeval/DC/chat, discoeval/DC/wiki, discoeval/SSP/abs, discoeval/PDTB/Explicit,
     discoeval/PDTB/Implicit, discoeval/RST]
  transfer_tasks:  # SentEval's unsupervised similarity, supervised similarity and sentence classification
    [transfer/STS12, transfer/STS13, transfer/STS14, transfer/STS15, transfer/STS16, transfer/STSBenchmark,
     transfer/SICKRelatedness, transfer/SICKEntailment, transfer/MRPC, transfer/MR, transfer/CR, transfer/SUBJ,
     transfer/MPQA, transfer/SST2, transfer/SST5, transfer/TREC]
  mteb_tasks:  # the 41 that the paper keeps
    [AmazonCounterfactualClassification, AmazonPolarityClassification, AmazonReviewsClassification,
     Banking77Classification, EmotionClassification, MTOPDomainClassification, MTOPIntentClassification,
     MassiveIntentClassification, MassiveScenarioClassification, TweetSentimentExtractionClassification,
     ArxivClusteringS2S, BiorxivClusteringS2S, RedditClustering, StackExchangeClustering,
     StackExchangeClusteringP2P, TwentyNewsgroupsClustering, SprintDuplicateQuestions, TwitterSemEval2015,
     TwitterURLCorpus, AskUbuntuDupQuestions, MindSmallReranking, SciDocsRR, StackOverflowDupQuestions,
     CQADupstackRetrieval, ClimateFEVER, DBPedia, FiQA2018, HotpotQA, MSMARCO, NFCorpus, NQ, QuoraRetrieval,
     SCIDOCS, SciFact, TRECCOVID, STS12, STS14, STS15, STS16, STS17, STSBenchmark]
  mteb_unstable_tasks:  # the 15 of MTEB(eng, v1) that it drops (its appendix D)
    [ImdbClassification, ToxicConversationsClassification, ArxivClusteringP2P, BiorxivClusteringP2P,
     MedrxivClusteringP2P, MedrxivClusteringS2S, RedditClusteringP2P, ArguAna, FEVER, Touche2020, BIOSSES, SICK-R,
     STS13, STS22, SummEval]
