"""Opening a profile's page and reading it."""

from tilestep.profile import Profile

VIEWS = ["Summary", "Timeline", "Tiles", "Memory", "Operations"]


def load(page, path, view="summary", other=None):
    report = path.with_name("report.html")
    Profile(path).write_html(report, other and Profile(other))
    page.goto(f"{report.as_uri()}#{view}")
    painted(page)
    return report


def painted(page):
    page.wait_for_selector("main .card")
    page.evaluate("async () => { for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame); }")


def visit_every_view(page):
    for view in VIEWS:
        page.get_by_role("tab", name=view).click()
        painted(page)
        yield page.locator("main").inner_text()


def rows(container):
    return [" ".join(row.split()) for row in container.locator("tbody tr").all_inner_texts()]


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)
