"""Which variables go into a task's container. The model's commands inherit them, so no other provider's key does."""

_STARTS = {
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION", "AWS_DEFAULT_REGION", "ANTHROPIC_BEDROCK_"),
    "foundry": ("ANTHROPIC_FOUNDRY_",),
    "vertex": ("ANTHROPIC_VERTEX_", "CLOUDSDK_AUTH_ACCESS_TOKEN", "CLOUD_ML_REGION", "GOOGLE_CLOUD_"),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"),
    "gemini": ("GEMINI_", "GOOGLE_API_KEY"),
    "azure": ("AZURE_OPENAI_",),
    "lmstudio": ("LM_API_TOKEN",),
    "compat": ("PANELDECK_API_KEY",),
}


def variables_for(kind, environment):
    wanted = ("PANELDECK_BASE_URL", *_STARTS.get(kind, [f"{kind.upper()}_"]))
    return {name: value for name, value in environment.items() if name.startswith(wanted)}
