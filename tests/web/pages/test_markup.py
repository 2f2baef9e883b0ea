import pytest

from lexel.web.pages.markup import markdown


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4, a*b*c, 2**3**4, (a)*(b)*(c), 2*π*r, x*(y+1)*z",
        "COUNT(*) and COUNT(*), *args and x*2",
        "src/**/*.py and lib/**/*.js, *.py and *.js",
        r"__init__, _a and b_, C:\Users\me\.ssh, \(x\)",
        "[1]: a.txt",
    ],
)
def test_signs_that_are_not_markup_stay(text):
    assert markdown(text) == f"<p>{text}</p>\n"


def test_emphasis_stands_around_words():
    found = markdown(r'*so*, **it**(s) (**"a"**). ***b*** 这是**粗**吗 \*c\*')
    assert found == (
        "<p><em>so</em>, <strong>it</strong>(s) (<strong>&quot;a&quot;</strong>). "
        "<em><strong>b</strong></em> 这是<strong>粗</strong>吗 *c*</p>\n"
    )
