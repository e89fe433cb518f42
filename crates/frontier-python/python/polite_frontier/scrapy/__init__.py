"""An add-on that makes a Scrapy spider polite, with no change to the spider.

    ADDONS = {"polite_frontier.scrapy.Addon": 100}

For our reading of robots.txt alone:

    ROBOTSTXT_PARSER = "polite_frontier.scrapy.RobotParser"

`docs/python.md` has the settings and the limits.
"""

from ._addon import Addon
from ._parser import RobotParser

__all__ = ["Addon", "RobotParser"]
