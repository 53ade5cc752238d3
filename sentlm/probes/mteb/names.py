"""The 56 tasks of MTEB(eng, v1), the benchmark of the MTEB paper. A test holds this list to the package's."""

BENCHMARK = "MTEB(eng, v1)"
HUB_RECORD = "hub.json"
"""The file that marks a folder as a copy of a task from the hub, and names its datasets and their revisions."""

_BY_TYPE = {
    "Classification": """
        AmazonCounterfactualClassification AmazonPolarityClassification AmazonReviewsClassification
        Banking77Classification EmotionClassification ImdbClassification MTOPDomainClassification
        MTOPIntentClassification MassiveIntentClassification MassiveScenarioClassification
        ToxicConversationsClassification TweetSentimentExtractionClassification""",
    "Clustering": """
        ArxivClusteringP2P ArxivClusteringS2S BiorxivClusteringP2P BiorxivClusteringS2S MedrxivClusteringP2P
        MedrxivClusteringS2S RedditClustering RedditClusteringP2P StackExchangeClustering StackExchangeClusteringP2P
        TwentyNewsgroupsClustering""",
    "PairClassification": "SprintDuplicateQuestions TwitterSemEval2015 TwitterURLCorpus",
    "Reranking": "AskUbuntuDupQuestions MindSmallReranking SciDocsRR StackOverflowDupQuestions",
    "Retrieval": """
        ArguAna CQADupstackRetrieval ClimateFEVER DBPedia FEVER FiQA2018 HotpotQA MSMARCO NFCorpus NQ QuoraRetrieval
        SCIDOCS SciFact TRECCOVID Touche2020""",
    "STS": "BIOSSES SICK-R STS12 STS13 STS14 STS15 STS16 STS17 STS22 STSBenchmark",
    "Summarization": "SummEval",
}

TYPES = {name: task_type for task_type, names in _BY_TYPE.items() for name in names.split()}


def scored_split(name: str) -> str:
    """The split on which a task is scored. MSMARCO's test labels are not public."""
    return "dev" if name == "MSMARCO" else "test"
