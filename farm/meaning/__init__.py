"""What a tool, an argument or a reply means. Every list of words that a guess rests on is in this folder."""

from farm.meaning.profile import Effect, Profile, may_write, profile_of

__all__ = ["Effect", "Profile", "may_write", "profile_of"]
