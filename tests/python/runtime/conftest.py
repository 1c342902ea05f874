from command_support import clean_surroundings, command, layer, model

__all__ = ["clean_surroundings", "command", "layer", "model"]
