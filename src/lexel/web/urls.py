"""Every route."""

from django.urls import path

from lexel.web.api import api
from lexel.web.pages import chat_page, keyless, playground, reply_stream

urlpatterns = [
    path("", chat_page.home, name="home"),
    path("login", keyless.login, name="login"),
    path("static/<path:name>", keyless.asset),
    path("playground", playground.text, name="playground"),
    path("playground/conversation", playground.conversation, name="playground-conversation"),
    path("playground/conversation/<uuid:id>", playground.conversation, name="playground-saved"),
    path("chat", chat_page.new, name="chat"),
    path("chat/<uuid:id>", chat_page.saved, name="conversation"),
    path("chat/<uuid:id>/ask", chat_page.ask, name="ask"),
    path("chat/<uuid:id>/stop", chat_page.stop, name="stop"),
    path("chat/<uuid:id>/<int:number>/again", chat_page.again, name="again"),
    path("chat/<uuid:id>/<int:number>/reply", reply_stream.stream, name="reply"),
    path("", api.urls),
]
