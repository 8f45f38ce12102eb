"""The backward pass as a page that plays it a step at a time.

steps.py lists the steps, quiz.py gives each its question, and page.py puts them into page.html with
the finished picture. page.js only chooses which of the picture's parts are on show.
"""
