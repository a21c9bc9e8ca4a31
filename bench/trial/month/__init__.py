"""The trial of a month: a mail and web host lives through rare, legitimate changes."""
